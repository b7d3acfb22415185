retired_codes: [E003]
errors:
  NotFound:
    code: E001
    message: not found
    renamed_from: [Missing]
  Gone:
    code: E002
    message: gone
    deprecated: Raise NotFound instead.
