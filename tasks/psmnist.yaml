description: Permuted sequential MNIST, in bit-reversal order.
extends: smnist
input: {order: bit-reversal}
