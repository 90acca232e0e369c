// A plugin that allocates with new, for entry_points.
static char *volatile kept, *volatile dropped;

extern "C" void via_plugin()
{
    kept = new char[4096];
    dropped = new char[4096];
    delete[] dropped;
}
