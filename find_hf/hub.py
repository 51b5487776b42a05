"""What a call to the Hub raises when a repository is missing, refused or out of reach."""

from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError

# The client's HTTP library differs between its releases; its base error is the one that HfHubHTTPError extends.
_TRANSPORT_ERROR = next(base for base in HfHubHTTPError.__mro__ if base.__name__ == "HTTPError")
HUB_ERRORS: tuple[type[Exception], ...] = (OSError, EntryNotFoundError, _TRANSPORT_ERROR)
# Also for a name that cannot be a repository's.
NOT_FETCHED: tuple[type[Exception], ...] = (HFValidationError, *HUB_ERRORS)
