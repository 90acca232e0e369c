// A plugin that allocates with new, for entry_points.
extern "C" void via_plugin()
{
    char *volatile block = new char[4096];
    block = new char[4096];
    delete[] block;
}
