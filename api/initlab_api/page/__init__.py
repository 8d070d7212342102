"""The results page: plain modules in `static/`, which show what the API computes."""
