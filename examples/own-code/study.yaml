# initlab run examples/own-code/study.yaml
name: Learned scales
networks: [nets.py::tiny]
initializers: [he_normal, tuned.py::tuned]
recipe: {epochs: 2}
dataset: {train_size: 5000, test_size: 1000}
