# Both hooks look at the whole project: an error is "never raised" only if no file raises it.
- id: faultbook-check
  name: generated errors are up to date
  entry: faultbook generate --check
  language: python
  files: \.(ya?ml|json|jinja|py|md|svg)$
  pass_filenames: false

- id: faultbook-lint
  name: code raises the catalog's errors
  entry: faultbook lint
  language: python
  files: \.(ya?ml|json|py)$
  pass_filenames: false
