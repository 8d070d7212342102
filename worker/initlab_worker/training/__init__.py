"""Training and measuring: a spec goes in, epoch results come out."""
