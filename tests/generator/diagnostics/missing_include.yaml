package: demo
include: errors/*.yaml
