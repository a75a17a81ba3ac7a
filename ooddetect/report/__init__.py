"""Self-contained HTML pages, and the model card."""

from ooddetect.report.profile_page import write_profile_page
from ooddetect.report.scores_page import write_scores_page

__all__ = ["write_profile_page", "write_scores_page"]
