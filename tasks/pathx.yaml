description: LRA Path-X. Pathfinder in 128 × 128 pixels.
extends: pathfinder
source: {resolution: 128}
