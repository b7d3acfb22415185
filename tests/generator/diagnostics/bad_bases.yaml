package: demo
categories:
  Storage:
errors:
  A: {message: m, bases: ValueEror}
  B: {message: m, bases: Storage}
  C: {message: m, bases: [OSError, AttributeError]}
  D: {message: m, bases: [LookupError, KeyError]}
  E: {message: m, bases: ExceptionGroup}
  F: {message: m, bases: "os.path; import x"}
