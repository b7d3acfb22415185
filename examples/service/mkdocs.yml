INHERIT: generated/docs/nav.yml
site_name: Errors of the shop
docs_dir: generated/docs
theme: {font: false}
markdown_extensions: [pymdownx.superfences, tables]
