"""The HTTP service.

A request passes through `connections`, `gateway` and `access`, a route of `app`, `exchange` and
`bodies`, the `scheduler`, one of the `handlers`, and the `executor`.
"""
