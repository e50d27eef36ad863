"""The HTTP service.

A request passes through `connections`, `gateway` and `access`, a route of `app`, `bodies`, the
`scheduler`, one of the `handlers`, and the `executor`.
"""
