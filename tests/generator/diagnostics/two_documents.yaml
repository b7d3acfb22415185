package: demo
---
package: other
