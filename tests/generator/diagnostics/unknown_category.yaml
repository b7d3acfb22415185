package: demo
categories:
  Storage:
errors:
  Gone: {category: Storge, message: gone}
  Lost: {parents: ValueError, message: lost}
