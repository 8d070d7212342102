"""The stated limits of the service. docs/api.md lists them."""

BODY_BYTES = 1 << 20
UPLOAD_BYTES = 2 << 30
NESTING = 16
JOBS_PER_EXPERIMENT = 5_000
QUEUED_JOBS_PER_OWNER = 20_000
PAGE_SIZE = 1_000
OPEN_STREAMS = 500
TAGS = 32
MAX_ID = 2**53 - 1
