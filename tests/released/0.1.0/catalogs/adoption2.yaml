base:
  name: RequestException
  bases: [OSError]
  freeform: true
  fields:
    response: {type: my_library.Response | None, default: null}
errors:
  ConnectionError:
  Timeout:
  ConnectTimeout:
    parents: [ConnectionError, Timeout]
  MissingSchema:
    bases: [ValueError]
  RequestsWarning:
    root: false
    bases: [Warning]
    freeform: true
