# Logistic regression learns from zeros. A hidden layer does not: its units stay copies.
name: Zero initialization
networks:
  - logistic
  - {name: mlp, depth: 1, width: 64, activation: sigmoid}
initializers: [xavier_normal, zeros]
baseline: xavier_normal
recipe: paper
seeds: 6
