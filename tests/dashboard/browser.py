"""Real Chromium, driven as a person would: by the mouse and the keyboard."""

import shutil
import urllib.parse

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

from chromium import chromium_flags
from harness import wait_for

# The elements that a selector finds and that are drawn, with their text.
SHOWN = """return [...document.querySelectorAll(arguments[0])]
    .filter((element) => element.checkVisibility())
    .map((element) => [element, element.innerText.trim().replace(/\\s+/g, " "),
                       element.getAttribute("aria-label")])"""


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in [*chromium_flags(), "--disable-dev-shm-usage"]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        # Given no driver, Selenium would download one.
        self.driver = webdriver.Chrome(options=options,
                                       service=Service(shutil.which("chromedriver")))
        self.reset()

    def close(self):
        self.driver.quit()

    def command(self, name, **parameters):
        """Of the DevTools protocol."""
        return self.driver.execute_cdp_cmd(name, parameters)

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def reset(self):
        self.driver.get("about:blank")
        self.command("Network.clearBrowserCookies")
        self.resize(1280, 800)
        self.prefer("light")
        self.set_zone("UTC")
        self.console()

    def resize(self, width, height):
        self.command("Emulation.setDeviceMetricsOverride", width=width, height=height,
                     deviceScaleFactor=1, mobile=False)

    def prefer(self, scheme):
        self.command("Emulation.setEmulatedMedia",
                     features=[{"name": "prefers-color-scheme", "value": scheme}])

    def set_zone(self, name):
        self.command("Emulation.setTimezoneOverride", timezoneId="")
        self.command("Emulation.setTimezoneOverride", timezoneId=name)

    def console(self):
        """The errors and warnings since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] in ("SEVERE", "WARNING")]

    # Places.

    def visit(self, url):
        """As in a new tab: nothing but the URL says what to show."""
        self.driver.get("about:blank")
        self.driver.get(url)
        self.settle()

    def open(self, server, view="", **settings):
        """`from_` stands for the setting `from`."""
        query = urllib.parse.urlencode({name.rstrip("_"): text for name, text in settings.items()})
        self.visit(f"{server.url}/#/{view}?{query}" if view else server.url)

    def settings(self):
        return dict(urllib.parse.parse_qsl(self.driver.current_url.partition("?")[2]))

    def settle(self):
        """Waits until every question on the page has had its answer."""
        is_settled = """const done = arguments[0];
            const isIdle = () => document.querySelector("main") !== null &&
                document.querySelector("[aria-busy=true], .late, .stale") === null;
            isIdle() ? setTimeout(() => done(isIdle()), 60) : done(false);"""
        wait_for(lambda: self.driver.execute_async_script(is_settled), "the page to settle")

    # Reading.

    def texts(self, selector):
        return [text for _, text, _ in self.script(SHOWN, selector)]

    def find(self, selector, text=None):
        """Waits for the first that is drawn and whose text or label starts so."""
        def found():
            return next((element for element, own, label in self.script(SHOWN, selector)
                         if text is None or own.startswith(text) or label == text), None)

        return wait_for(found, f"{selector} with {text!r}")

    def await_text(self, text, selector="body"):
        wait_for(lambda: any(text in own for own in self.texts(selector)),
                 f"{text!r} in {selector}")

    def await_none(self, selector):
        wait_for(lambda: not self.texts(selector), f"no {selector}")

    def rows(self, label):
        """Those of a table, each as its cells by their headings."""
        heads, rows = self.script(
            """const table = document.querySelector(`table[aria-label="${arguments[0]}"]`);
            const textsOf = (row) => [...row.cells].map((cell) => cell.innerText.trim());
            return table ? [textsOf(table.rows[0]), [...table.tBodies[0].rows].map(textsOf)]
                         : [[], []];""", label)
        return [dict(zip(heads, (" ".join(cell.split()) for cell in row))) for row in rows]

    def await_rows(self, label, condition=bool):
        def found():
            rows = self.rows(label)
            return condition(rows) and [rows]

        return wait_for(found, f"the rows of {label}")[0]

    def box(self, selector, text=None):
        return self.script("return arguments[0].getBoundingClientRect().toJSON()",
                           self.find(selector, text))

    def screenshot(self, path):
        self.driver.save_screenshot(str(path))

    # Acting.

    def click(self, text=None, selector="a, button, label"):
        def clicked():
            try:
                self.find(selector, text).click()
                return True
            except StaleElementReferenceException:
                return False

        wait_for(clicked, f"a click on {text or selector}")
        self.settle()

    def actions(self):
        return ActionChains(self.driver, duration=0)

    def point(self, x, y):
        """Moves the mouse. Returns actions to go on with."""
        actions = self.actions()
        actions.w3c_actions.pointer_action.move_to_location(round(x), round(y))
        actions.perform()
        return self.actions()

    def click_at(self, x, y):
        # A hand slips a little.
        self.point(x - 1, y).click_and_hold().move_by_offset(1, 0).release().perform()
        self.settle()

    def drag(self, start, end, holding=None):
        actions = self.point(*start)
        if holding:
            actions.key_down(holding)
        actions.click_and_hold()
        for _ in range(2):
            actions.move_by_offset(round((end[0] - start[0]) / 2), round((end[1] - start[1]) / 2))
        actions.release()
        if holding:
            actions.key_up(holding)
        actions.perform()
        self.settle()

    def wheel(self, x, y, down=0, across=0, holding=None):
        actions = self.point(x, y)
        if holding:
            actions.key_down(holding)
        actions.scroll_from_origin(ScrollOrigin.from_viewport(round(x), round(y)), across, down)
        if holding:
            actions.key_up(holding)
        actions.perform()

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()

    def fill(self, selector, *keys):
        self.find(selector).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, *keys)
