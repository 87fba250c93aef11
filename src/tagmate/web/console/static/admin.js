// On a phone a channel's sections scroll sideways, and the current one may start out of sight.
for (const current of document.querySelectorAll(".sections > nav [aria-current]")) {
  current.parentNode.scrollLeft = current.offsetLeft - (innerWidth - current.offsetWidth) / 2;
}
