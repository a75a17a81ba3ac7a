// node score.js scoring.proto HOST:PORT FILE.cif
const fs = require("node:fs");
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const [proto, address, file] = process.argv.slice(2);
const { ScoringService } = grpc.loadPackageDefinition(loader.loadSync(proto, { longs: Number })).ooddetect.v1;
const client = new ScoringService(address, grpc.credentials.createInsecure());

client.score({ structures: [{ id: file, cif: fs.readFileSync(file, "utf8") }] }, (error, response) => {
  if (error) throw error;
  console.log(JSON.stringify(response.results[0]));
  client.close();
});
