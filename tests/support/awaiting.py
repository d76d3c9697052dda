import asyncio
from concurrent.futures import ThreadPoolExecutor


def awaited(coroutine):
    """`asyncio.run` in another thread, because Playwright keeps a loop running in the main one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, asyncio.wait_for(coroutine, 30)).result()
