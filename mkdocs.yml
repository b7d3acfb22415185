# One site, for Zensical. scripts/gather_site.py joins docs/ and generated/docs/, and writes the nav.
INHERIT: build/nav.yml
docs_dir: build/site
site_name: Faultbook
use_directory_urls: false
strict: true
validation:
  links:
    anchors: warn
    unrecognized_links: warn
theme:
  variant: classic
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
markdown_extensions:
  - md_in_html
  - tables
  - toc:
      permalink: true
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
