# The default settings, on the small model-written data set that ships with mvpqa.
data: sample
