"""What every part needs: errors, tensors, random streams, optimisers, devices, files and the terminal."""
