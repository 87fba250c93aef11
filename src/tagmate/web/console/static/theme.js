// Loaded before the page is drawn, so that it never flashes in the other theme.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
