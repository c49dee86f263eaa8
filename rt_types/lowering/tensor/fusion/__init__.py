"""Producer-consumer fusion of tensor ops."""
