"""Everything before the first step: the task, the choices of views and layer, and the initial weights."""
