"""From a kernel and real data to rho, the limit that applies and a sample size.

The data are the handwritten digits of E. Alpaydin and C. Kaynak, as scikit-learn ships them.
"""

from sklearn.datasets import load_digits

import symbound as sb

images, labels = load_digits(return_X_y=True)
threes, eights = images[labels == 3][:170], images[labels == 8][:170]

kernel = sb.kernels.rbf(sb.kernels.median_bandwidth(threes, eights))
statistic = sb.mmd(kernel, threes, eights)

estimates = statistic.at(n=100).estimate()
print(estimates)
print("rho:", estimates.rho)
print("pairs for a power of 99% at level 0.1%:", estimates.sample_size(0.99, level=0.001))
