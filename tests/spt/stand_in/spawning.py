import multiprocessing

import src.neighbors


def search_module():
    return src.neighbors.search.__module__


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply_async(search_module).get(timeout=120))
