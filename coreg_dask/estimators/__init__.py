"""The scikit-learn face of the solvers. A fit here is a batch of one."""
