from threadpoolctl import threadpool_info, threadpool_limits

from thermojax.threads import in_threads


def blas_threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_has_one_thread_beside_the_workers_and_gets_its_own_back():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        assert list(in_threads(blas_threads, range(3), 2)) == [{1}] * 3
        assert blas_threads() == before
