"""Pictures on the host, as NumPy arrays of (height, width, channels).

A plan is made for one shape, and nearly every picture of a data set has a shape of its own. So loading pictures
bypasses the operators. OpenCV does the work if it is installed, and else Pillow and NumPy.
"""
