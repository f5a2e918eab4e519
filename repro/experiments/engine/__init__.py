"""Jobs, the result store and executors. Nothing here belongs to either paper."""
