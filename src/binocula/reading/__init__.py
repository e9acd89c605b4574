"""From a clinic's sheets, frames and folders to a cohort."""
