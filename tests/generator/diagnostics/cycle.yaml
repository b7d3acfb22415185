package: demo
categories:
  A: {category: B}
  B: {category: A}
