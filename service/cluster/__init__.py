"""Runs the service's graphs on a Dask cluster. Only `--workers` and `--scheduler` import this.

The `executor` turns each run into one Dask task, whose inputs and results travel as `parcels`, and
which a `worker` performs. `copies` brings resident tensors and patterns to each worker once.
`members` admits the workers of a scheduler, which `local` can start.
`credentials` writes the TLS files for a cluster that is started by hand.
"""
