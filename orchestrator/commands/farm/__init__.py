"""AWS Device Farm. A job runs this same tool on the farm's host, so there is one measuring path.

`package` builds what is uploaded, `launch` schedules it, and `follow` waits for it and brings it home.
"""
