"""Recording live cameras as short video segments."""
