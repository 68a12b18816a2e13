from src.dependencies.FRNN import frnn

search = frnn.frnn_grid_points
