"""What the jobs make of data whose rows have no order in time: cubes, tables of named rows, and fMRI."""
