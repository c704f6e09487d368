description: LRA Pathfinder. Whether a dashed path joins two dots, in 32 × 32 pixels.
source: {kind: pathfinder, resolution: 32, variant: curv_contour_length_14}
input: {kind: pixels, color: gray, mean: 127.5, std: 127.5}
