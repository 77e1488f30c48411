"""The models of the spring-level paper and the five-model depth paper, and their comparisons."""
