"""Three scripted agents solve one task. They need only a shell and its usual tools."""
