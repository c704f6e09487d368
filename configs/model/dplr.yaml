model: {backbone: dplr}
