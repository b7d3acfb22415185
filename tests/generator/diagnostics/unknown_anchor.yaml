package: demo
x-shared: &common {exit: 2}
errors:
  Gone: {<<: *comon, message: gone}
