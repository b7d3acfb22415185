errors:
  HttpError:
    message: "the server answered {status}"
    fields: {status: int}
    mixin: my_library._mixins.StatusMethods
  ParseError:
    mixin: {class: my_library._mixins.FromLine, replaces: constructor}
    example: {args: ["7: unexpected comma"]}
  TooMany:
    fields: {count: int}
    mixin: {class: my_library._mixins.Plural, replaces: message}
