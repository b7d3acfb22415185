package: demo
errors:
	Gone: {message: gone}
