"""Self-contained HTML pages, and the model card."""

from ooddetect.report.audit_page import write_audit_page, write_model_card
from ooddetect.report.profile_page import write_profile_page
from ooddetect.report.scores_page import write_scores_page

__all__ = ["write_audit_page", "write_model_card", "write_profile_page", "write_scores_page"]
