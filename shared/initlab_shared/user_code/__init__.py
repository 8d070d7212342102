"""Users' own functions as text: collecting, storing and describing them. Nothing here runs them."""
