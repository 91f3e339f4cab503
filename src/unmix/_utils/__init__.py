"""What every layer needs: validation, small linear algebra, compiled kernels, threads, seeds and files."""
