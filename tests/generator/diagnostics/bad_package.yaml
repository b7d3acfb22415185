package: my-errors
