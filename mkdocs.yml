# One site: the manual in docs/ and the reference in generated/docs/, which the hook adds.
site_name: Faultbook
use_directory_urls: false
strict: true
hooks:
  - scripts/site_hooks.py
watch:
  - generated/docs
validation:
  links:
    anchors: warn
    unrecognized_links: warn
theme:
  name: material
  font: false # Web fonts would be fetched from the network.
  features:
    - content.code.copy
    - navigation.indexes
    - navigation.prune
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css:
  - assets/site.css
plugins:
  - search:
      # Also split at underscores, so that a word finds the statuses that hold it.
      separator: '[\s\-_.,:()]+'
markdown_extensions:
  - tables
  - toc:
      permalink: true
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
